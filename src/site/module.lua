-- Written by wheelkiln publish. The file beside it says the same in Tcl.
whatis("Gives pip, uv and wheelkiln the wheels in @INDEX@")
family("@NAME@")
local index, torch = "@INDEX@", "@TORCH@"

local environment = os.getenv("VIRTUAL_ENV") or os.getenv("CONDA_PREFIX")
local found = capture('echo "${VIRTUAL_ENV:-$CONDA_PREFIX}"/lib/*/site-packages/torch-*.dist-info')
local installed = environment and found:match("/torch%-([^/*]*)%.dist%-info")
if mode() == "load" and torch ~= "" and installed and installed ~= torch then
    LmodError("these wheels are for torch " .. torch .. ", and " .. environment .. " has torch " .. installed)
end

local constraints = { index .. "/constraints.txt" }
-- Only an active environment that has no torch yet may get one. Any other keeps its own.
if torch ~= "" and (not environment or installed or mode() ~= "load") then
    constraints[2] = index .. "/keep-torch.txt"
end
for _, file in ipairs(constraints) do
    append_path("PIP_CONSTRAINT", file, " ")
    append_path("UV_CONSTRAINT", file, " ")
end
prepend_path("PIP_EXTRA_INDEX_URL", "file://" .. index, " ")
prepend_path("UV_EXTRA_INDEX_URL", "file://" .. index, " ")
prepend_path("WHEELKILN_SITE", index, " ")
