mod baseline;
mod exit;
mod formats;
mod health;
mod merge;
#[cfg(unix)]
mod outputs;
mod rounds;
mod samples;
mod text;
