<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.example.etscope</id>
  <name>etscope</name>
  <summary>Find the operator that made an ExecuTorch model wrong or slow</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>GPL-3.0-or-later</project_license>
  <description>
    <p>
      Open two captures of an ExecuTorch model, and etscope says which operator went wrong, in which line of the model,
      where in its tensor, why, and what it costs. With one capture, it recomputes each operator to find a broken kernel.
    </p>
    <p>The same checks run from the command line, to gate continuous integration.</p>
  </description>
  <launchable type="desktop-id">etscope.desktop</launchable>
  <provides>
    <binary>etscope</binary>
    <mediatype>application/x-executorch-dump</mediatype>
    <mediatype>application/x-executorch-bundle</mediatype>
    <mediatype>application/x-etscope-workspace</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
