mod baseline;
mod exit;
mod formats;
mod merge;
#[cfg(unix)]
mod outputs;
mod samples;
mod text;
