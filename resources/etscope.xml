<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-executorch-dump">
    <comment>ExecuTorch dump</comment>
    <icon name="etscope"/>
    <glob pattern="*.etdp"/>
    <magic>
      <!-- The runtime writes a size prefix, and the Python serialiser does not. -->
      <match type="string" offset="8" value="ED00"/>
      <match type="string" offset="4" value="ED00"/>
    </magic>
  </mime-type>
  <mime-type type="application/x-executorch-bundle">
    <comment>ExecuTorch bundled program</comment>
    <icon name="etscope"/>
    <glob pattern="*.bpte"/>
    <magic>
      <match type="string" offset="4" value="BP08"/>
    </magic>
  </mime-type>
  <mime-type type="application/x-etscope-workspace">
    <comment>etscope workspace</comment>
    <sub-class-of type="application/json"/>
    <icon name="etscope"/>
    <glob pattern="*.etscope"/>
  </mime-type>
</mime-info>
