//! Reading and batching, through the public API.

mod augmentation;
mod batch;
mod classes;
mod columns;
mod damage;
mod features;
mod files;
mod folders;
mod idx;
mod layouts;
mod limits;
mod npz;
mod picture;
mod repeat;
mod table;
mod table_faults;
