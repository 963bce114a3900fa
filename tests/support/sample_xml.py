"""hwloc XML of a machine with two nodes, and a NIC, its VF, a GPU and an FPGA on the second."""

PF, VF, GPU = "0000:81:00.0", "0000:82:00.1", "0000:83:00.0"


def node_xml(number, inside=""):
    sets = f'cpuset="{1 << number:#x}" complete_cpuset="{1 << number:#x}"'
    sets += f' nodeset="{1 << number:#x}" complete_nodeset="{1 << number:#x}"'
    return f"""<object type="Package" os_index="{number}" {sets}>
<object type="NUMANode" os_index="{number}" {sets} local_memory="{16 << 30}"/>
<object type="Core" os_index="0" {sets}>
<object type="PU" os_index="{number}" {sets}/>
</object>
{inside}</object>
"""


def pci_xml(address, kind, product, interface=None):
    inside = f'<object type="OSDev" name="{interface}" osdev_type="2"/>\n' if interface else ""
    identity = f"{kind} [{product}] [0000:0000] 00"
    return f'<object type="PCIDev" pci_busid="{address}" pci_type="{identity}">\n{inside}</object>\n'


DEVICES = (
    pci_xml(PF, "0200", "abcd:0001", "ens1")
    + pci_xml(VF, "0200", "abcd:0002")
    + pci_xml(GPU, "0302", "10de:2330")
    + pci_xml("0000:84:00.0", "ff00", "10ee:5000")
)
BRIDGE = f'<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[80-8f]">\n{DEVICES}</object>\n'
ALL = " ".join(f'{kind}{name}set="0x3"' for kind in ("", "complete_", "allowed_") for name in ("cpu", "node"))
XML = f"""<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
<object type="Machine" os_index="0" {ALL}>
{node_xml(0)}{node_xml(1, BRIDGE)}</object>
</topology>
"""
