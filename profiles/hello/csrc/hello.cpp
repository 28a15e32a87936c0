// The library has a C interface and is loaded with ctypes, so building it needs no Python headers.

extern "C" const char* hello_backend() { return HELLO_BACKEND; }

extern "C" void hello_square(float* values, int count) {
  for (int i = 0; i < count; ++i) values[i] *= values[i];
}

#ifdef HELLO_NO_GPU
extern "C" const char* hello_square_on_gpu(float*, int) { return "this wheel was built without --arch"; }
#endif
