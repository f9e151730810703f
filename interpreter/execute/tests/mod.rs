mod faults;
mod faulty;
mod files;
