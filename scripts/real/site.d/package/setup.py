from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="NAME",
    version="1.0",
    install_requires=["torch"],
    ext_modules=[CUDAExtension("NAME", ["module.cpp", "kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
