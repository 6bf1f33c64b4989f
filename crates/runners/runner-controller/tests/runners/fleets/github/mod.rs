mod access;
mod labels;
mod releases;
mod retries;
mod scale_set;
mod scaling;
mod session;
