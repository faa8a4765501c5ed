# nanopb turns the schema into the tables that read.c decodes with.
find_library(NANOPB libprotobuf-nanopb.a REQUIRED)
find_program(NANOPB_GENERATOR nanopb_generator.py REQUIRED)
add_custom_command(
  OUTPUT onnx.pb.c onnx.pb.h
  COMMAND ${NANOPB_GENERATOR} --quiet -I ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/onnx.proto
          -D ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS onnx.proto)
add_library(onnx_schema OBJECT onnx.pb.c onnx.pb.h)
target_include_directories(pliant_compiler SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_sources(pliant_compiler PRIVATE $<TARGET_OBJECTS:onnx_schema>)
target_link_libraries(pliant_compiler PUBLIC ${NANOPB})
add_dependencies(pliant_compiler onnx_schema)
