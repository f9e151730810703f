mod accepted;
mod arrays;
mod refused;
mod support;
