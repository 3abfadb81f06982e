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
  INTERFACE_LINK_LIBRARIES "pthread;dl"
  # --exclude-libs keeps a plug-in from exporting the standard templates that the library instantiates.
  INTERFACE_LINK_OPTIONS "LINKER:--gc-sections,--exclude-libs=librevenant.a")
unset(_revenant_prefix)
