"""An arm64 node under qemu-user and a native one; and processors without AES instructions."""

from calling import PORT
from netlab.node import BUILD, PEERS, REPOSITORY

PROGRAMS = REPOSITORY / "build/arm64/bin"
QEMU = ["qemu-aarch64-static", "-cpu", "cortex-a53", "-L", PEERS / "libraries-arm64"]
ELF_ARM64 = 183


def cipher(pair):
    """What node b chooses for a caller that prefers AES."""
    said = pair.a.host.run("openssl", "s_client", "-connect", f"{pair.wire.b.address}:{PORT}",
                           "-ciphersuites", "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256",
                           check=False).stdout
    return said.partition("Cipher is ")[2].split()[0]


def test_every_program_is_for_arm64():
    machines = {path.name: path.read_bytes()[18] for path in PROGRAMS.iterdir()}
    assert machines == {path.name: ELF_ARM64 for path in (BUILD / "bin").iterdir()}


def test_plain_both_ways(mixed_pair, exchange):
    exchange(mixed_pair("thunderbolt", PROGRAMS, QEMU))


def test_tls_both_ways(mixed_pair, exchange):
    pair = mixed_pair("ethernet", PROGRAMS, QEMU)
    exchange(pair)
    assert cipher(pair) == "TLS_AES_128_GCM_SHA256"


def test_a_board_without_aes_chooses_chacha20(mixed_pair, exchange):
    """Each of QEMU's arm64 processors has AES, so a library hides it from Fourwire and OpenSSL."""
    pair = mixed_pair("ethernet", PROGRAMS,
                      [*QEMU, "-E", f"LD_PRELOAD={PROGRAMS.parent}/hide_aes.so"])
    exchange(pair)
    assert cipher(pair) == "TLS_CHACHA20_POLY1305_SHA256"


def test_an_x86_without_aes_chooses_chacha20(mixed_pair, exchange):
    """This one really lacks the instructions, and AVX too: to use any would end the service."""
    pair = mixed_pair("ethernet", BUILD / "bin", ["qemu-x86_64-static", "-cpu", "Nehalem"])
    exchange(pair)
    assert cipher(pair) == "TLS_CHACHA20_POLY1305_SHA256"
