mod access;
mod scale_set;
mod scaling;
mod session;
