find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

# The build folder gets an importable package: the extension, and links to the Python files.
set(package ${CMAKE_CURRENT_BINARY_DIR}/pliant)
file(MAKE_DIRECTORY ${package})
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pliant pliant/*.py pliant/*.pyi pliant/py.typed)
foreach(name ${package_files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pliant/${name} ${package}/${name} SYMBOLIC)
endforeach()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
add_library(pliant_native MODULE ${native_sources})
target_link_libraries(pliant_native PRIVATE pliant_compiler Python::NumPy)
target_link_options(pliant_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(pliant_native PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  target_link_options(pliant_native PRIVATE LINKER:--wrap=stdin) # see native/unused_stdin.c
  install(TARGETS pliant_native DESTINATION pliant)
  install(TARGETS pliant_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
  # The licences of the libraries that are linked in, as Debian's packages have them.
  foreach(library libjansson libminizip libnanopb libxxhash zlib1g)
    file(REAL_PATH /usr/share/doc/${library}-dev/copyright licence)
    install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${library}.txt)
  endforeach()
endif()
