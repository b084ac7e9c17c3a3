<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-warpglass-capture">
    <comment>Warpglass capture</comment>
    <sub-class-of type="application/vnd.sqlite3"/>
    <icon name="warpglass"/>
    <glob pattern="*.wgcap"/>
    <magic priority="80">
      <match type="string" offset="0" value="SQLite format 3">
        <match type="string" offset="68" value="WGCP"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
