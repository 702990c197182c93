//! Short programs to read. They are in the `examples` folder of this package.
