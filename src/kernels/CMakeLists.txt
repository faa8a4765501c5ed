# Prebuilds the micro-kernels for each instruction set, and embeds them and their source in the compiler.
file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB headers CONFIGURE_DEPENDS *.h)
file(GLOB device_headers CONFIGURE_DEPENDS *.cuh)
list(APPEND headers ${PROJECT_SOURCE_DIR}/src/runtime/abi.h)

# These go into compiled models, so they take none of the compiler's own flags and need nothing of libc.
set(flags -std=gnu11 -O2 -fPIC -ffp-contract=off -fvisibility=hidden -fno-stack-protector -ffunction-sections
  -fdata-sections -ffreestanding -falign-loops=64 -U_FORTIFY_SOURCE)
file(READ /proc/cpuinfo host_cpu)

# `isa` names a value of Isa. The tests also run for it if the host's CPU has `feature`.
function(add_instruction_set isa march feature)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/kernels-${march}.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${sources} ${headers} VERBATIM
    COMMAND ${CMAKE_C_COMPILER} ${flags} -march=${march} -r -nostdlib ${sources} -o ${object})
  set(objects ${objects} ${object} PARENT_SCOPE)
  set(listing "${listing}EMBED_KERNELS(${isa}, \"${object}\")\n" PARENT_SCOPE)

  if(PLIANT_TESTS AND feature AND host_cpu MATCHES " ${feature}[ \n]")
    foreach(test test_kernels test_math_vectors)
      add_executable(${test}-${march} ${PROJECT_SOURCE_DIR}/tests/unit/${test}.c)
      target_compile_options(${test}-${march} PRIVATE -march=${march})
      target_link_libraries(${test}-${march} cmocka m)
      add_test(${test}-${march} ${test}-${march})
    endforeach()
    target_sources(test_kernels-${march} PRIVATE ${sources})
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_instruction_set(ISA_AARCH64 armv8-a "")
else()
  add_instruction_set(ISA_X86_64 x86-64 "")
  add_instruction_set(ISA_X86_64_V3 x86-64-v3 avx2)
  add_instruction_set(ISA_X86_64_V4 x86-64-v4 avx512vl)
endif()
if(PLIANT_TESTS)
  target_sources(test_kernels PRIVATE ${sources}) # the baseline is built like any other unit test
endif()

set(texts ${sources} ${headers} ${device_headers})
foreach(text ${texts})
  get_filename_component(name ${text} NAME)
  string(MAKE_C_IDENTIFIER ${name} symbol)
  string(APPEND listing "EMBED_TEXT(${symbol}, \"${text}\")\n")
endforeach()
file(GENERATE OUTPUT embedded_files.inc CONTENT "${listing}")

add_custom_target(pliant_kernels DEPENDS ${objects})
add_dependencies(pliant_compiler pliant_kernels)
set(style_sheet ${PROJECT_SOURCE_DIR}/src/driver/page/style.css)
set(plugin ${PROJECT_SOURCE_DIR}/src/plugins/mpi.c ${PROJECT_SOURCE_DIR}/src/runtime/ranks/communicator.h)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/target/embedded.c TARGET_DIRECTORY pliant_compiler
  PROPERTIES OBJECT_DEPENDS "${objects};${texts};${style_sheet};${plugin}"
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}
  COMPILE_DEFINITIONS SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}/src")
list(JOIN flags " " flag_text)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/target/toolchain.c TARGET_DIRECTORY pliant_compiler
  PROPERTIES COMPILE_DEFINITIONS MICRO_KERNEL_FLAGS="${flag_text}")
