"""An ACPI table that gives the guest's CPUs two frequencies, so that the kernel's own cpufreq driver takes them."""

SCOPE, BUFFER, PACKAGE = b"\x10", b"\x11", b"\x12"
UNUSED_PORT = 0x80


def block(opcode, body):
    """The length takes two bytes here, and counts itself."""
    length = len(body) + 2
    return opcode + bytes([0x40 | length & 0xF, length >> 4]) + body


def number(value):
    return b"\x0c" + value.to_bytes(4, "little")


def package(*items):
    return block(PACKAGE, bytes([len(items)]) + b"".join(items))


def frequencies(cpus):
    """The body of an SSDT."""
    port = b"\x82\x0c\x00" + bytes([1, 8, 0, 0]) + UNUSED_PORT.to_bytes(8, "little") + b"\x79\x00"
    register = block(BUFFER, number(len(port)) + port)
    states = [package(*map(number, (mhz, 1000, 10, 10, state, state))) for state, mhz in enumerate((2000, 1000))]
    names = b"\x08_PCT" + package(register, register) + b"\x08_PSS" + package(*states)
    return b"".join(block(SCOPE, b"\\/\x03_SB_CPUSC%03X" % cpu + names) for cpu in range(cpus))
