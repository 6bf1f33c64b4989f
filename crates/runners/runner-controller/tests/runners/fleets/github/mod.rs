mod access;
mod retries;
mod scale_set;
mod scaling;
mod session;
