# find_package(Revenant), then target_link_libraries(... Revenant::Revenant).
if(TARGET Revenant::Revenant)
  return()
endif()

get_filename_component(_revenant_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(Revenant::Revenant STATIC IMPORTED)
set_target_properties(Revenant::Revenant PROPERTIES
  IMPORTED_LOCATION "${_revenant_prefix}/lib/librevenant.a"
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_revenant_prefix}/include"
  INTERFACE_LINK_DIRECTORIES "${_revenant_prefix}/lib/revenant"
  INTERFACE_LINK_LIBRARIES "revenant_dependencies;pthread;dl"
  INTERFACE_LINK_OPTIONS "LINKER:--gc-sections;LINKER:-rpath,${_revenant_prefix}/lib/revenant")
unset(_revenant_prefix)
