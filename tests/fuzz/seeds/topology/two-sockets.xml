<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" os_index="0" cpuset="0x7" complete_cpuset="0x7" nodeset="0x3" complete_nodeset="0x3" allowed_cpuset="0x7" allowed_nodeset="0x3">
<info name="HostName" value="h"/><info name="Architecture" value="x86_64"/>
<object type="Package" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1">
<object type="NUMANode" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" local_memory="8589934592">
<page_type size="4096" count="1048576"/><page_type size="1073741824" count="4"/></object>
<object type="L3Cache" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1" cache_size="1048576" depth="3" cache_type="0">
<object type="Core" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1">
<object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
<object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
</object></object></object>
<object type="Package" os_index="1" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2">
<object type="NUMANode" os_index="1" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2" local_memory="4294967296"/>
<object type="Core" os_index="1" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2">
<object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2"/>
</object>
<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-01]">
<object type="PCIDev" pci_busid="0000:00:01.0" pci_type="0200 [8086:1572] [8086:0000] 01"><object type="OSDev" name="eth0" osdev_type="2"/></object>
<object type="PCIDev" pci_busid="0000:00:02.0" pci_type="0302 [10de:20b0] [10de:0000] a1"/>
</object></object></object>
<distances2 type="NUMANode" nbobjs="2" kind="5" name="NUMALatency" indexing="os">
<indexes length="4">0 1 </indexes>
<u64values length="12">10 21 21 10 </u64values>
</distances2>
<cpukind cpuset="0x3" forced_efficiency="1"/>
<cpukind cpuset="0x4" forced_efficiency="0"/>
</topology>
