mod faults;
mod faulty;
mod files;
mod on_device;
mod references;
