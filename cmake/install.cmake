# The libraries that users link, and what `cmake --install` puts in place.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Joins internal archives into one object in which only the pliant_ symbols are global, so that even the static
# library cannot clash with a program's own names.
function(add_public_library name)
  set(object ${PROJECT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${ARGN} VERBATIM
    COMMAND ${CMAKE_LINKER} -r --whole-archive ${ARGN} -o ${object}
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=pliant_* ${object})
  add_library(${name} SHARED ${object})
  add_library(${name}_static STATIC ${object})
  add_dependencies(${name}_static ${name}) # so that the object is made once
  set_target_properties(${name} ${name}_static PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  # The pool's threads outlive any dlclose.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
  target_link_libraries(${name} PRIVATE ${system_libraries})
  target_link_libraries(${name}_static INTERFACE ${system_libraries})
  install(TARGETS ${name} ${name}_static EXPORT pliant INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

  file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(JOIN system_libraries " -l" private_libraries)
  configure_file(cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

add_public_library(pliant_runtime $<TARGET_FILE:pliant_runtime_parts>)
if(NOT PLIANT_RUNTIME_ONLY)
  list(PREPEND system_libraries ${import_libraries})
  add_public_library(pliant $<TARGET_FILE:pliant_compiler> $<TARGET_FILE:pliant_runtime_parts> ${NANOPB})
  install(TARGETS pliant_command)
endif()

install(DIRECTORY include/pliant TYPE INCLUDE)
install(EXPORT pliant NAMESPACE pliant:: FILE pliant-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/pliant)
write_basic_package_version_file(pliant-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pliant-config-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/pliant)
