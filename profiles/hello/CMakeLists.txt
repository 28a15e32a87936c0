cmake_minimum_required(VERSION 3.18)
project(hello LANGUAGES CXX)
if(USE_CUDA)
  enable_language(CUDA)
endif()

file(WRITE "${CMAKE_BINARY_DIR}/greeting.txt" "${HELLO_GREETING}")
add_library(hello SHARED csrc/hello.cpp)

if(USE_ROCM)
  # hipcc is run by hand, as in PyTorch 2.6: CMake's own HIP language does not know every layout of ROCm.
  list(TRANSFORM PYTORCH_ROCM_ARCH PREPEND --offload-arch= OUTPUT_VARIABLE targets)
  set(kernel "${CMAKE_SOURCE_DIR}/csrc/square.cu")
  add_custom_command(
    OUTPUT square.o
    COMMAND hipcc -fPIC -x hip ${targets} -c "${kernel}" -o square.o
    DEPENDS "${kernel}"
    VERBATIM)
  find_library(HIP_RUNTIME amdhip64 HINTS "$ENV{ROCM_PATH}/lib" REQUIRED)
  target_sources(hello PRIVATE square.o)
  target_link_libraries(hello PRIVATE "${HIP_RUNTIME}")
  target_compile_definitions(hello PRIVATE HELLO_BACKEND="rocm")
elseif(USE_CUDA)
  target_sources(hello PRIVATE csrc/square.cu)
  target_compile_definitions(hello PRIVATE HELLO_BACKEND="cuda")
else()
  target_compile_definitions(hello PRIVATE HELLO_BACKEND="cpu" HELLO_NO_GPU)
endif()

install(TARGETS hello LIBRARY DESTINATION hello_kiln)
install(FILES "${CMAKE_BINARY_DIR}/greeting.txt" DESTINATION hello_kiln)
