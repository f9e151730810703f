mod comparator;
mod faults;
mod faulty;
mod files;
