#%Module
# Written by wheelkiln publish. The file beside it says the same in Lua.
module-whatis {Gives pip, uv and wheelkiln the wheels in @INDEX@}
conflict @NAME@
set index {@INDEX@}
set torch {@TORCH@}

set environment {}
foreach name {CONDA_PREFIX VIRTUAL_ENV} {
    if {[info exists env($name)]} { set environment $env($name) }
}
set found [glob -nocomplain -directory $environment/lib */site-packages/torch-*.dist-info]
set installed [regsub {.*/torch-(.*)\.dist-info} [lindex $found 0] {\1}]
if {[module-info mode load] && $torch ne {} && $installed ne {} && $installed ne $torch} {
    error "these wheels are for torch $torch, and $environment has torch $installed"
}

set constraints [list $index/constraints.txt]
# Only an active environment that has no torch yet may get one. Any other keeps its own.
if {$torch ne {} && ($environment eq {} || $installed ne {} || ![module-info mode load])} {
    lappend constraints $index/keep-torch.txt
}
foreach file $constraints {
    append-path --delim { } PIP_CONSTRAINT $file
    append-path --delim { } UV_CONSTRAINT $file
}
prepend-path --delim { } PIP_EXTRA_INDEX_URL file://$index
prepend-path --delim { } UV_EXTRA_INDEX_URL file://$index
prepend-path --delim { } WHEELKILN_SITE $index
