#include <Python.h>
#include <c10/cuda/CUDAFunctions.h>
#include <torch/version.h>

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME"};

PyMODINIT_FUNC PyInit_NAME() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddStringConstant(module, "torch", TORCH_VERSION);
  PyModule_AddIntConstant(module, "gpus", c10::cuda::device_count());
  return module;
}
