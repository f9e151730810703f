mod devices;
mod diagnostics;
