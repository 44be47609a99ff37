"""What the reader knows of the world: what has one value at a time, and which values exclude others."""

from memsieve.detectors.updates.grammar import table, words

# In each group, values are parted by spaces, and the spellings of one value by "/".
_CHOICES = {
    "status": "open/opened/reopened/unresolved/outstanding/unfixed "
    "closed/resolved/fixed/done/completed/complete/"
    "finished/filled/over/issued/solved/merged/settled/repaired "
    "pending/development/requested/submitted/pipeline/waiting/awaiting/queued/processing/processed/progress/review/"
    "ongoing/underway/investigation/investigated/negotiation/stage/backordered draft returned "
    "shipped/delivery/dispatched/transit delivered/arrived "
    "cancelled/canceled approved/accepted/granted/signed/won/closed-won/hired/confirmed "
    "rejected/denied/declined/lost refunded blocked/hold/paused/suspended/frozen/locked/stalled "
    "active/resumed/valid/live/enabled/unlocked/unblocked/reactivated/"
    "launched/published/released/restored/reinstated/activated inactive/disabled/deactivated/archived/"
    "deprecated/retired/expired/churned",
    "settlement": "paid/settled unpaid/failed/overdue/outstanding/pending/open refunded",
    "stock": "in-stock/restocked out-of-stock/sold-out/backordered/backorder",
    "pace": "on-track/on-schedule/on-time delayed/late/behind/at-risk",
    "switch": "enabled/on disabled/off",
    "health": "failing/broken/down/offline/degraded/flaky/unavailable/unhealthy "
    "passing/working/online/healthy/operational/stable/available/fixed/repaired/restored",
    "release": "alpha beta/preview available/ga",
    "cabin": "economy business first",
    "coffee": "black milk/cream/latte",
    "hours": "part-time full-time",
    "currency": "euros/eur dollars/usd pounds/gbp/sterling",
    "sale": "listed/for-sale/on-the-market sold",
    "light": "red/failing/failed green/passing/passed/succeeded",
    "setting": "centre/center/downtown suburbs countryside",
    "need": "optional required/mandatory/compulsory",
    "access": "public private",
    "priority": "low medium high critical/urgent p0 p1 p2 p3",
    "diet": "vegan vegetarian pescatarian/pescetarian omnivore/carnivore",
    "employment": "unemployed/jobless retired/retirement employed "
    "self-employed/freelance/freelancer/freelancing",
    "level": "beginner/novice intermediate advanced/fluent/expert",
    "year": "freshman/first-year sophomore/second-year third-year final-year",
    "tier": "free/trial basic starter/hobby/lite standard plus pro/professional premium business team "
    "enterprise family individual growth ultimate unlimited essentials",
    "rank": "bronze silver gold platinum diamond",
    "period": "hourly daily/nightly weekly biweekly/fortnightly monthly quarterly annual/annually/yearly",
    "daypart": "morning/mornings afternoon/afternoons evening/evenings night/nights",
    "channel": "phone/calls/telephone email/emails/e-mail text/texts/sms slack whatsapp post/mail chat",
    "theme": "dark light",
    "seat": "aisle window",
    "units": "metric/celsius/kilometres/kilometers imperial/fahrenheit",
    "indent": "tabs spaces",
    "length": "short/brief/concise/terse/shorter long/detailed/thorough/verbose/longer/in-depth",
    "tone": "formal casual/informal",
    "size": "xs small medium large xl xxl",
    "place": "remote/remotely/home office/on-site/onsite/in-person/in-office hybrid",
    "payment": "visa mastercard amex paypal invoice/transfer/ach cash debit cheque",
    "tenure": "rents/renting owns/homeowner",
    "database": "postgres/postgresql mysql mariadb sqlite mongodb/mongo dynamodb oracle cockroachdb "
    "cassandra",
    "cloud": "aws gcp azure heroku digitalocean hetzner vercel netlify fly.io linode",
    "packages": "npm yarn pnpm bun pip poetry pipenv uv conda maven gradle",
    "ci": "jenkins circleci travis buildkite teamcity actions",
    "editor": "vim neovim emacs vscode/vs zed sublime intellij pycharm cursor helix atom",
    "system": "windows macos/mac/macbook linux/ubuntu/debian/fedora/arch",
    "handset": "iphone/ios android/pixel/samsung/galaxy/oneplus",
    "browser": "chrome firefox safari edge brave",
    "frontend": "react vue angular svelte",
    "backend": "django flask fastapi rails express laravel",
    "tracker": "jira linear asana trello clickup",
    "notes": "notion obsidian evernote onenote",
    "music": "spotify tidal deezer",
    "crm": "salesforce hubspot pipedrive zoho",
    "commute": "bike/bicycle/cycles/cycling/bikes bus train/subway/metro/tram car/drives/driving "
    "foot/walks/walking",
}
CHOICES: dict[str, dict[str, str]] = {}
for _group, _values in _CHOICES.items():
    for _value in _values.split():
        for _spelling in _value.split("/"):
            CHOICES.setdefault(_spelling, {})[_group] = _value.partition("/")[0]

STATES = words("status sale light release settlement stock pace switch health need access priority size")
PERSONAL = words("diet employment year")
TASTES = words(
    "hours currency cabin coffee daypart channel theme seat units indent length tone place period payment"
)
PRODUCTS = words(
    "database cloud packages ci editor system handset browser frontend backend tracker notes music crm"
)
# Two or three words that are one value.
COMPOUNDS = words(
    "for-sale on-the-market in-stock out-of-stock sold-out on-track on-schedule on-time at-risk"
)
MEATS = words("meat steak bacon beef pork chicken lamb ham sausage burger rib turkey salami")
LANGUAGES = words(
    "english spanish french german italian portuguese dutch polish russian japanese chinese mandarin korean "
    "arabic hindi turkish swedish"
)
# The words before one of these choose among its kind: "the billing team", "a keto diet".
KINDS = words(
    "diet plan tier team timezone floor department shift model region branch squad edition campus building "
    "stage package level division grade schedule theme license licence"
)
COMPANY_WORDS = words(
    "llp plc inc ltd llc gmbh corp co labs systems technologies software group bank health hospital "
    "university partners consulting media studios industries logistics energy analytics capital solutions "
    "robotics"
)
# A capital at the start of a sentence doesn't make a name of these.
COMMON_SUBJECTS = words(
    "ci api production staging backend frontend team rent budget salary price deadline standup meeting "
    "project service server test alert backup invoice payment subscription account session timeout config "
    "deployment app website site customer employee lunch dinner class appointment flight delivery discount"
)
PLAN_NOUNS = words(
    "plan tier subscription membership package account license licence trial customer member support status"
)

# Nouns for what a person or thing has one of.
ATTRIBUTES = words(
    "favorite main primary default preferred current top go-to usual name nickname title role job position "
    "occupation employer company address city location hometown timezone zone language currency locale plan "
    "tier status stage state priority severity version branch editor ide framework database provider vendor "
    "supplier carrier bank manager boss supervisor owner lead head chief director president captain chair "
    "ceo cto cfo coo contact assignee approver reviewer executive rep representative doctor gp dentist "
    "therapist physician landlord accountant lawyer advisor coach trainer teacher partner spouse wife "
    "husband girlfriend boyfriend car vehicle phone laptop browser shell theme font color size method "
    "format region major school goal focus venue capital headquarter office username handle pronoun diet "
    "gym pharmacy insurer insurance model engine tool platform system host server channel password codename "
    "sponsor destination level mode policy strategy topic medication processor runner linter registry "
    "warehouse"
)
OCCUPATIONS = words(
    "engineer developer programmer designer manager director analyst scientist researcher teacher professor "
    "lecturer nurse doctor physician surgeon dentist pharmacist lawyer attorney paralegal accountant auditor "
    "consultant architect chef cook barista bartender waiter waitress cashier driver pilot electrician "
    "plumber carpenter mechanic journalist editor librarian therapist recruiter assistant intern student "
    "officer technician administrator coordinator specialist associate executive president vp ceo cto cfo "
    "coo lead head principal supervisor clerk receptionist paramedic firefighter realtor marketer "
    "copywriter vet"
)
# An occupation that is a sort of another.
WIDER = table(
    doctor="surgeon paediatrician pediatrician cardiologist psychiatrist",
    scientist="researcher biologist chemist physicist",
    teacher="lecturer professor tutor",
    cook="chef",
    executive="ceo cto cfo coo vp president",
)
CAR_MAKES = words(
    "audi bmw chevrolet chevy citroen dacia fiat ford honda hyundai jeep kia lexus mazda mercedes mini "
    "nissan peugeot polestar porsche renault rivian saab seat skoda subaru suzuki tesla toyota vauxhall "
    "volkswagen volvo"
)
# After a name, these make it part of a town.
QUARTERS = words("district neighborhood neighbourhood borough quarter")
# Other people and animals. One may have many of the second kind, so they need a name to be known again.
RELATIONS = words(
    "mother father wife husband spouse partner girlfriend boyfriend fiance fiancee parent grandmother "
    "grandfather boss manager assistant landlord dog cat son daughter sister brother child baby twin"
)
ACQUAINTANCES = words("friend colleague coworker cousin neighbor uncle aunt niece nephew roommate teammate")
# Words that make another thing of the noun that they qualify.
CONTRASTS = words(
    "staging development sandbox backup secondary personal weekday weekend summer winter holiday vacation "
    "minimum goal shipping emergency international overtime"
)
NUMBERED = words(
    "order ticket invoice issue bug case pr request incident sprint task story claim episode "
    "step item note fact memory row rule question build job shipment booking phase part"
)
# They add nothing to the word before them: "jazz music", "Kubrick's films".
GENERIC = words(
    "music movie film book novel work genre style stuff thing type sound song album food dish acting actor "
    "actress author director series service app plan subscription membership product option preference "
    "class lesson trip session task habit"
)
# They say nothing of which matter a sentence is about.
FILLER = words(
    "new current currently updated revised latest total set get make take go come use keep put number amount "
    "time date day named called name own same whole entire regular exactly approximately roughly effective "
    "starting going forward scheduled schedule happen occur held hold start begin run stand sit value level "
    "balance try aim hit want need require allow able old installed configured strict good great best"
)
SYNONYMS = table(
    price="cost costs priced pricing charge charges charged fee fees",
    salary="earn earns earning income wage",
    weight="weigh weighs weighing",
    phone="mobile cell cellphone telephone",
    email="e-mail",
    favorite="favourite favourites fave",
    color="colour",
    neighbor="neighbour",
    mother="mom mum",
    father="dad",
    child="children kid kids",
    employee="staff headcount people employs",
    deadline="due",
    limit="cap capped maximum max limited quota",
    minimum="min",
    spend="spending expenses expense spent",
    postgres="postgresql",
    repo="repository codebase",
    development="dev",
    production="prod",
    apartment="flat condo studio",
    house="cottage bungalow townhouse",
    manager="boss supervisor",
    dose="dosage",
    bike="bicycle",
    dog="puppy",
    cat="kitten",
    subscription="subscribe subscribes subscribed subscriber",
    membership="member",
    allergy="allergic",
    contact="contacted reach reached communication communicate",
    response="responses answers replies explanations",
    goal="target objective",
    engineer="developer programmer",
    doctor="physician gp",
    advert="ad ads advertising",
    vegan="plant-based",
    suburb="suburbs",
    insure="insurance insurer",
    renovate="renovation",
    lawyer="attorney",
    retain="retention",
    indent="indentation",
    bill="billing",
    renew="renewal",
    deliver="delivery",
    depart="departure",
    arrive="arrival",
    expire="expiry expiration",
    york="nyc",
    francisco="sf",
    angeles="la",
    usa="us america states",
    uk="britain kingdom",
)
# A place within one of these is no move from it.
REGIONS = words(
    "afghanistan argentina australia austria bangladesh belgium brazil bulgaria canada chile china colombia "
    "croatia cuba czechia denmark ecuador egypt england estonia ethiopia finland france germany ghana greece "
    "hungary iceland india indonesia iran iraq ireland israel italy jamaica japan jordan kenya korea latvia "
    "lebanon lithuania malaysia mexico morocco nepal netherlands zealand nigeria norway pakistan peru "
    "philippines poland portugal romania russia scotland serbia slovakia slovenia spain sweden switzerland "
    "taiwan tanzania thailand tunisia turkey uae uganda ukraine uruguay usa venezuela vietnam wales"
)
PROVINCES = words(
    "alabama alaska arizona arkansas california colorado connecticut delaware florida georgia hawaii idaho "
    "illinois indiana iowa kansas kentucky louisiana maine maryland massachusetts michigan minnesota "
    "mississippi missouri montana nebraska nevada hampshire jersey carolina dakota ohio oklahoma oregon "
    "pennsylvania tennessee texas utah vermont virginia wisconsin wyoming ontario quebec alberta bavaria "
    "catalonia tuscany queensland yorkshire cornwall kerala"
)
CONTINENTS = words(
    "europe asia africa scandinavia pacific northwest northeast southwest southeast midlands highland uk "
    "midwest coast area city"
)
# Parts of a city that people name in its place.
BOROUGHS = table(york="brooklyn manhattan queens bronx harlem", london="camden hackney islington brixton")
_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
NUMBERS: dict[str, float] = {word: number for number, word in enumerate(_COUNTING.split())}
NUMBERS |= {"thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "ninety": 90, "twice": 2}
MULTIPLIERS = {"k": 1e3, "thousand": 1e3, "hundred": 1e2, "million": 1e6, "bn": 1e9, "billion": 1e9}
_SIZES: dict[str, dict[str, float]] = {
    "duration": {
        "ms millisecond": 0.001,
        "s sec second": 1,
        "min mins minute minimum": 60,
        "h hr hrs hour": 3600,
        "d day": 86_400,
        "week": 7 * 86_400,
        "month": 30 * 86_400,
        "year yr": 360 * 86_400,
    },
    "bytes": {"kb": 2**10, "mb mib": 2**20, "gb gib gi": 2**30, "tb": 2**40},
    "mass": {"mcg": 1e-6, "mg": 0.001, "g gram": 1, "kg kilo kilogram": 1000},
    "pounds": {"lb lbs": 1},
    "km": {"km kilometer kilometre": 1},
    "money": {"$ € £ ¥ ₹ usd eur gbp dollar euro": 1},
    "percent": {"% percent": 1},
}
# Each unit as its dimension, and its size there.
UNITS = {
    unit: (dimension, size)
    for dimension, sizes in _SIZES.items()
    for units, size in sizes.items()
    for unit in units.split()
}
_MONTHS = "january february march april may june july august september october november december"
MONTHS = {spelling: month for month in _MONTHS.split() for spelling in (month, month[:3], month[:4])}
WEEKDAYS = words("monday tuesday wednesday thursday friday saturday sunday")
TIME_WORDS = words("today tomorrow yesterday tonight last next ago week month year past days")
