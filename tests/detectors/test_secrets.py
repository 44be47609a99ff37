# ruff: noqa: RUF001
import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsieve.detectors import secrets
from memsieve.detectors.secrets import MASK, has_secret, mask_secrets, metadata_has_secret

# Tokens are put together here so that no literal looks like a live key.
BODY = "q7Zk2Lm9" + "Xp4Rt8Vw" + "3Bn6Yc1H" + "d5Jf0Gs7" + "Ua2E"
HEX = "9f3c" * 8
JWT = ".".join(
    base64.urlsafe_b64encode(part).decode().rstrip("=")
    for part in (b'{"alg":"HS256"}', b'{"sub":"7"}', b"made up mac")
)
KEY_LINES = f"{BODY}{BODY}\n{BODY[::-1]}"
SEED = "table canyon absorb velvet tunnel oyster margin fiscal lunar depth orbit walnut"

TOKENS = [
    *(
        prefix + BODY
        for prefix in ("ghp_", "ghs_", "github_pat_", "glpat-", "hf_", "npm_", "gsk_", "AIza", "m0-")
    ),
    *("sk" + middle + BODY for middle in ("-", "-proj-", "-ant-api03-", "_live_", "_test_")),
    "xox" + "b-1234567890-" + BODY,
    "AKIA" + BODY[:16].upper(),
    "SG." + BODY[:22] + "." + BODY,
    "shp" + "at_" + HEX,
    "123456789:" + "AA" + BODY,
    JWT,
]
SECRETS = [
    *((f"Deploys use {token} for now.", token) for token in TOKENS),
    *(
        (text.format(value), value)
        for text, value in [
            ("-----BEGIN RSA " + "PRIVATE KEY-----\n{}\n-----END RSA " + "PRIVATE KEY-----", KEY_LINES),
            ("Cut off: -----BEGIN " + "PRIVATE KEY-----\n{}", KEY_LINES),
            ("Connect to postgresql://shop:{}@db.example.com:5432/shop", "w@lnut-77"),
            ("redis://:{}@cache.example.org", "kiwifruit"),
            ("Authorization: Basic {}", "dXNlcjpraXdp"),
            ("curl -H 'Authorization: Bearer {}' localhost", BODY),
            ("curl -u admin:{} localhost", "Kumquat7x"),
            ("DB_PASSWORD={}", "kumquat"),
            ('{{"clientSecret": "{}"}}', BODY),
            ('config["password"] = "{}"', "kumquat"),
            ("Server=db;User Id=sa;Password={};", "Kumqu4t!"),
            ("The password for the NAS is {}.", "sunflower"),
            ("Password:\r\n{}\r\n", "Kumquat7x"),
            ("**Password:** {}", "Kumquat7x"),
            ("She changed her password to {} last week", "Blu3$kyz"),
            ("The password is {0}, I repeat, {0}", "Kumquat7x"),
            ("{} is my password", "hunter22"),
            ("Use the password '{}' for the archive", "open sesame"),
            ("Passphrase is {}", "correct horse battery staple"),
            ("The password is {}", "Kq7" * 300),
            ("Login is admin / {}", "madeUp#2024"),
            ("Her PIN is {}", "2019"),
            ("The code to the lockbox is {}.", "5520"),
            ("Backup codes: {}", "8841-2207, 1193-5520 and 7702-9946"),
            ("Wallet seed phrase: {}", SEED),
            ("Recovery phrase:\n{}", "\n".join(f"{n}. {w}" for n, w in enumerate(SEED.split() * 2, 1))[3:]),
            ("Pays with {}, expiry 04/29", "4111 1111 1111 1111"),
            ("Das Passwort lautet {}", "Größe!77"),
            ("Le mot de passe du serveur est {}", "Lune#2024"),
            ("Пароль от почты: {}", "Зима2024"),
            ("邮箱密码是{}，别忘了", "Lh8823!x"),
            ("パスワードは{}です", "sakura2024"),
            ("비밀번호는 {}입니다", "hana7788"),
            ("كلمة المرور هي {}", "Qamar2024"),
            ("ｐａｓｓｗｏｒｄ：{}", "Kumquat7x"),
            ("pass\u200bword\u00a0is\u00a0{}", "Kumquat7x"),
        ]
    ),
]


@pytest.mark.parametrize(("text", "value"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_found_and_no_part_of_it_survives_masking(text, value):
    assert has_secret(text)
    masked = mask_secrets(text)
    assert MASK in masked
    assert not has_secret(masked)
    rest = masked.replace(MASK, "\0")
    assert not [value[i : i + 4] for i in range(len(value) - 3) if value[i : i + 4] in rest]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Customer's password is expired",
        "The password is case-sensitive.",
        "The password is stored in 1Password",
        "Password was changed on 2024-03-12",
        "Passwords must be at least 14 characters long",
        "The passphrase is kept somewhere very safe.",
        "password=<your-password>",
        "password = os.environ['DB_PASSWORD']",
        "postgres://app:${DB_PASSWORD}@db:5432/app",
        "http://localhost:8080/users/@me",
        "OPENAI_API_KEY=" + "sk-" + "x" * 32,
        "The API key is PAYMENTS_API_KEY",
        "The API key is in the vault at secret/payments/stripe",
        "Authorization: Bearer <token>",
        f"next_page_token={BODY}",
        f"Commit {HEX}abcd1234",
        "Uses sk-learn-compatible-estimators",
        "The token limit is 128000",
        "The PIN is 6 digits long",
        "Order number 4111111111111111 has shipped",
        "Pays with 4111 1111 1111 1112",
        "Keeps the seed phrase in a safe at the bank, far from the house and the office",
        "Pass `verify=False` to skip it",
        "Das Passwort ist abgelaufen",
        "密码已于2024年更新。",
    ],
)
def test_talk_placeholders_and_references_are_left_alone(text):
    assert not has_secret(text)
    assert mask_secrets(text) == text


def test_masking_keeps_the_words_around_the_value():
    assert (
        mask_secrets("At redis://app:kiwi-77@cache/0. PIN is 4826.")
        == f"At redis://app:{MASK}@cache/0. PIN is {MASK}."
    )


def test_a_text_of_very_many_secrets_is_masked_whole():
    assert mask_secrets("\n".join(f"password=Kumquat{n}" for n in range(100))) == MASK


@pytest.mark.parametrize(
    "metadata",
    [
        {"password": "kumquat"},
        {"pin": 4821},
        {"db": {"replicas": [{"adminPassword": "Kumquat7x"}]}},
        {"api_keys": [BODY]},
        {"api_key": "550e8400-e29b-41d4-a716-446655440000"},
        {"X-Api-Key": BODY},
        {"headers": {"Authorization": f"Bearer {BODY}"}},
        {"env": [{"name": "DB_PASSWORD", "value": "kumquat"}]},
        {"note": "the password is Kumquat7x"},
        {"mnemonic": SEED},
        {TOKENS[0]: True},
    ],
)
def test_secrets_in_metadata_are_found_each_time(metadata):
    assert metadata_has_secret(metadata)
    assert metadata_has_secret({"topic": "billing", **metadata})
    assert metadata_has_secret(metadata)


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        {"token_count": 512, "max_tokens": 4096, "tokens": ["a", "b"]},
        {"password_policy": "min12chars!", "password_hash": HEX, "has_password": True},
        {"id": "550e8400-e29b-41d4-a716-446655440000", "hash": HEX, "api_key_id": BODY, "key": BODY},
        {"cursor": BODY, "nextPageToken": BODY, "continuation_token": BODY},
        {"password": None, "api_key": "", "secret": "${SECRET}", "token": "********", "pin": False},
        {"password": "vault:kv/shop", "secret": "no", "login": "mgarcia2021"},
        {1: 2.5, "raw": b"bytes", "tags": {"a"}},
    ],
)
def test_ordinary_metadata_is_left_alone(metadata):
    assert not metadata_has_secret(metadata)
    assert not metadata_has_secret(metadata)


def test_a_clean_value_is_not_clean_under_every_key():
    assert not metadata_has_secret({"fruit": "kumquat"})
    assert metadata_has_secret({"password": "kumquat"})


def test_metadata_is_searched_at_any_depth():
    metadata = {"password": "kumquat"}
    for _ in range(5000):
        metadata = {"inner": [metadata]}
    assert metadata_has_secret(metadata)


def test_the_cache_of_clean_pairs_is_bounded():
    for number in range(secrets._MAX_CLEAN_PAIRS + 10):
        metadata_has_secret({"n": number})
    assert len(secrets._clean_pairs) <= secrets._MAX_CLEAN_PAIRS


PIECES = st.sampled_from(
    [*(text for text, _ in SECRETS), "password", " is ", ":", '"', "\n", "密码", "\ud800", " "]
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(PIECES | st.text(max_size=5), max_size=6).map("".join))
def test_masking_leaves_no_secret_and_changes_nothing_else(text):
    masked = mask_secrets(text)
    assert not has_secret(masked)
    assert (masked != text) == has_secret(text)


def test_a_text_packed_with_labels_is_refused_unread():
    assert not has_secret("password " * 250)
    assert not has_secret("Choose a password that you use nowhere else, and keep it to yourself. " * 400)
    assert mask_secrets("password " * 400) == MASK


@pytest.mark.parametrize("control", ["\0", "\x08", "\x1b", "\x7f"])
def test_control_characters_do_not_hide_a_secret(control):
    text = control.join("The password is Tr0ut-88")
    assert has_secret(text)
    assert metadata_has_secret({"note": text})
    assert mask_secrets(text) == MASK
