# GPUNODE_CACHE: the directory into which scripts/setup unpacks what it does not install.
if(DEFINED ENV{GPUNODE_CACHE})
  set(GPUNODE_CACHE $ENV{GPUNODE_CACHE})
elseif(DEFINED ENV{XDG_CACHE_HOME})
  set(GPUNODE_CACHE $ENV{XDG_CACHE_HOME}/gpunode)
else()
  set(GPUNODE_CACHE $ENV{HOME}/.cache/gpunode)
endif()
