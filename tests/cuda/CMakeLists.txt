# A stand-in for the CUDA driver and libraries, on which emitted kernels run on the CPU. See docs/cuda.md.
function(add_stand_in name version)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
  # Sanitizers cannot follow its fibers.
  target_compile_options(stand_in_${name} PRIVATE -fno-sanitize=all -fopenmp-simd)
  set_property(TARGET stand_in_${name} PROPERTY LINK_OPTIONS "")
endfunction()

add_stand_in(cuda 1 blocks.c devices.c graphs.c memory.c streams.c switch.c)
add_stand_in(nccl 2 nccl.c)
add_stand_in(cublasLt 13 cublas.c)
add_stand_in(cudnn 9 cudnn.c)
foreach(name nccl cublasLt cudnn)
  target_link_libraries(stand_in_${name} stand_in_cuda)
endforeach()
add_stand_in(nvrtc 13 nvrtc.c)
target_compile_definitions(stand_in_nvrtc PRIVATE STAND_IN_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")
# Pliant's cache tells libraries apart by their files.
set_source_files_properties(nvrtc.c PROPERTIES OBJECT_DEPENDS
  "${CMAKE_CURRENT_SOURCE_DIR}/language.hpp;${CMAKE_CURRENT_SOURCE_DIR}/machine.h;${CMAKE_CURRENT_SOURCE_DIR}/ptx.cuh")

foreach(name test_device test_stand_in)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} pliant_compiler cmocka)
  add_dependencies(${name} stand_in_cuda stand_in_nvrtc stand_in_cublasLt stand_in_cudnn)
  add_test(${name} ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand-in)
endforeach()
