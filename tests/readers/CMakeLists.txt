# One libFuzzer program for each reader. docs/limits.md says how to run them.
add_custom_target(fuzzers)
# Tracing the prover's comparisons would take two thirds of the time.
target_compile_options(pliant_compiler PRIVATE -fno-sanitize-coverage=trace-cmp)

function(add_fuzzer name)
  add_executable(fuzz_${name} ${name}.c ${ARGN})
  target_link_libraries(fuzz_${name} pliant_compiler -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

foreach(name onnx pt2 text)
  add_fuzzer(${name} compile.c)
endforeach()

list(FILTER command_sources EXCLUDE REGEX "main.c$")
add_fuzzer(npy ${command_sources})
target_compile_definitions(fuzz_npy PRIVATE exit=end_command)

add_fuzzer(pliant)
target_link_libraries(fuzz_pliant -Wl,--wrap=library_open)
