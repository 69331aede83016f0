//! Synthetic OpenJ9 images, and the tests on them. They guard the code where no OpenJ9 is installed, and show faults
//! that a real one can't be made to show. What a real VM looks like is for the end-to-end tests to say.

mod blob;
mod classes;
mod image;
mod stack;
mod tests;
