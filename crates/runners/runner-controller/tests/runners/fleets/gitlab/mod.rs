mod children;
mod network;
mod rollout;
mod scaling;
mod webhook;
