//! Reading and batching, through the public API.

mod batch;
mod classes;
mod damage;
mod files;
mod folders;
mod idx;
mod limits;
mod npz;
mod picture;
mod table;
mod table_faults;
