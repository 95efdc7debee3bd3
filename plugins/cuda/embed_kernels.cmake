# Writes OUTPUT, a C++ file that defines kernel_sources() to hold the text of each of FILES.
set(entries "")
foreach(path ${FILES})
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND entries "      {\"${name}\", R\"kernel_source(${text})kernel_source\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"plugins/cuda/driver/kernel_sources.hpp\"

std::span<const engine::cuda::SourceFile> engine::cuda::kernel_sources() {
  static const SourceFile files[] = {
${entries}  };
  return files;
}
")
