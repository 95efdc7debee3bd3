engine_add_module(encodings PUBLIC engine_kit PRIVATE engine_base)

# Whole models pass through these loops, which vectorise only at -O3, and where a comparison cannot trap.
set_source_files_properties(packing.cpp quantising.cpp widening.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CONFIG:Release,RelWithDebInfo>:-O3;-fno-trapping-math>")
