"""The English that the reader knows: function words and verbs."""


def table(**groups: str) -> dict[str, str]:
    """Each word of each group, with the group's name."""
    return {word: name.rstrip("_") for name, words in groups.items() for word in words.split()}


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TAGS = table(
    self="i we",
    they="he she they",
    it="it that this these those them him me us you there here one ones something anything everything "
    "myself himself herself themselves itself",
    a="a an some another someone somebody",
    the="the all any both each every such",
    my="my our his her their its your",
    be="is are am be been being was were",
    have="has have had having",
    do="do does did",
    will="will shall",
    may="might may could would should maybe perhaps possibly someday hopefully",
    can="can must",
    not_="not never no neither nor",
    prep="in at on to for from with by of as into onto over under about around near per via through "
    "between within until till before during without than up down out off away back above below across "
    "inside outside behind toward towards against",
    and_="and or & plus",
    but="but so because although though however whereas yet then while since after when where which who "
    "whom whose how what why due following despite except",
    if_="if unless whether",
    adverb="really actually just very quite still always usually often typically generally mostly mainly "
    "currently presently definitely absolutely totally completely entirely honestly truly simply already "
    "much more most so strongly especially particularly even ever only exclusively primarily regularly "
    "normally successfully happily also too additionally sometimes occasionally now anymore recently lately "
    "nowadays again instead finally officially newly longer previously formerly originally once rather "
    "fully permanently altogether please well anyway oh yes yeah ok okay big huge kind sort lot "
    "soon bit earlier later henceforth strictly personally indeed correction",
)
CUES = words(
    "now anymore recently lately nowadays again instead finally officially newly longer new henceforth "
    "updated revised correction"
)
ADDITIONS = words("also too additionally sometimes occasionally another additional extra second")
BYGONE = words("previously formerly originally once former previous old original ex prior initial")
OWNER = words("user customer client patient student member caller guest employee learner")

# The relation that a verb states. A verb of the class `act` is its own relation.
VERBS = table(
    like="like love enjoy adore appreciate fancy favor favour admire resonate",
    prefer="prefer",
    want="want wish request ask desire expect accept allow permit welcome",
    need="need require",
    dislike="dislike hate detest loathe despise sour",
    avoid="avoid refuse decline reject skip forbid ban prohibit oppose",
    have="own keep hold carry possess contain include offer provide",
    use="use rely depend utilize utilise",
    consume="eat drink take consume",
    live="live reside",
    work="work employ",
    get="buy purchase adopt acquire get join subscribe enroll enrol install hire sign receive enable add",
    change="change switch move relocate migrate upgrade downgrade update rename reschedule postpone push "
    "raise increase decrease reduce lower bump extend shorten shift transfer reassign promote demote rise "
    "grow drop cut delay bring convert transition revise adjust correct port slip fall double halve swap "
    "replace rebuild reach trade become turn settle rewrite expand shrink climb escalate hand rebrand scale "
    "refinance emigrate immigrate boost trim slash modify reset amend lift tighten relax jump advance",
    end="stop quit cease abandon discontinue cancel unsubscribe terminate end sell return lose donate leave "
    "resign retire remove delete uninstall disable deprecate decommission ditch withdraw revoke close "
    "finish complete graduate recover die divorce fire dismiss scrap rehome steal sunset outgrow dump lapse "
    "heal disband dissolve expire",
    begin="start begin resume continue decide choose opt tend seem find agree come",
    intend="plan hope consider think intend wonder dream propose suggest evaluate explore contemplate "
    "pilot trial lean promise mean interview discuss debate",
    say="say mention state report note tell explain indicate remember realize realise know announce confirm",
    act="split separate tie finalize finalise file celebrate defend roll fail pause merge refund share wait "
    "throw bear let develop run play go drive ride teach study learn speak write read watch listen cook bake "
    "smoke swim walk cycle commute travel attend visit manage lead head handle pay earn make cost charge "
    "spend weigh rent lease wear sleep wake open ship deliver send store host deploy build serve support "
    "meet call contact bill set schedule last arrive depart sit stay follow practice practise train "
    "volunteer collect coach date marry engage base locate assign maintain limit cap retain back point talk "
    "see feel give put pass break shut lay try aim stand fix resolve approve pack name address park happen "
    "occur retry time total target power suffer belong operate process trigger rotate log reply respond "
    "answer communicate shop order book fly exercise eat mind care help show release price value rate renew "
    "apply look save search headquarter list indent format track route print submit review check sing "
    "tolerate step code insure issue fill",
)
IRREGULAR = {
    form: base
    for entry in words(
        "buy:bought get:got,gotten keep:kept hold:held eat:ate,eaten drink:drank,drunk take:took,taken "
        "rise:rose,risen grow:grew,grown bring:brought fall:fell,fallen become:became sell:sold lose:lost "
        "rewrite:rewrote,rewritten leave:left withdraw:withdrew,withdrawn steal:stole,stolen find:found "
        "begin:began,begun choose:chose,chosen come:came think:thought say:said tell:told know:knew,known "
        "run:ran go:went,gone drive:drove,driven ride:rode teach:taught speak:spoke write:wrote,written "
        "swim:swam lead:led pay:paid make:made spend:spent wear:wore sleep:slept wake:woke send:sent "
        "build:built meet:met sit:sat see:saw,seen feel:felt give:gave,given break:broke,broken lay:laid "
        "fly:flew shrink:shrank outgrow:outgrew,outgrown die:died quit:quit cut:cut shut:shut set:set "
        "use:used split:split mean:meant tie:tied throw:threw,thrown forbid:forbidden rebuild:rebuilt "
        "put:put draw:drawn"
    )
    for base, _, forms in [entry.partition(":")]
    for form in forms.split(",")
}
# A verb and its particle, as the plain verb that means the same.
PHRASAL = {
    (verb, particle): meaning
    for phrase, meaning in table(
        stop="fall_out give_up drop_out opt_out grow_out move_past move_on get_over get_rid phase_out "
        "move_off cut_out come_off go_off pay_off move_away migrate_away migrate_off switch_away take_off",
        sell="throw_out throw_away give_away trade_in sign_over",
        die="pass_away put_down",
        leave="step_down move_out lay_off",
        consider="weigh_up",
        date="go_out",
        divorce="split_from break_up split_up",
        cancel="call_off",
        reject="turn_down",
        succeed="go_through come_through",
        disable="roll_back turn_off switch_off",
        enable="turn_on switch_on",
        decommission="shut_down close_down",
        join="sign_up opt_in",
        start="take_up",
        was="start_out",
        like="come_round come_around get_into warm_up",
        change="go_up go_down take_over cut_down cut_back go_back",
        happen="take_place",
    ).items()
    for verb, _, particle in [phrase.partition("_")]
}
# The relations that an ending ends, if not all.
ENDED_RELATIONS = {
    verb: frozenset(relations.split("_"))
    for verb, relations in table(
        have_use_drive_ride_live_run_rent="sell return lose donate rehome steal scrap",
        work_be_live_share_attend_study_lead_manage_play_sing_teach_volunteer="leave resign retire fire "
        "dismiss",
        need_want_doing_intend="finish complete",
        be_study_attend_doing="graduate",
        be_have_suffer="recover heal",
        be_marry_date_engage_have_live="divorce",
        have_use_run_own="close",
    ).items()
}
# "Finds it dull" amounts to a dislike.
OPINIONS = table(
    like="great excellent wonderful amazing helpful useful relaxing enjoyable fun delicious",
    dislike="annoying boring distracting dull irritating overrated stressful tedious awful terrible useless",
)
# Adjectives and nouns that after "is" amount to a verb.
ATTITUDES = table(
    like="fan taste into fond keen interested passionate obsessed crazy enthusiastic drawn",
    want="motivated determined happy willing open fine comfortable glad",
    dislike="unhappy dissatisfied tired sick bored uninterested averse",
    avoid="unwilling opposed unable",
    can="able",
)
