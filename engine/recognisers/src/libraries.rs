//! Classes outside the JDK. Each file is tested on an older and the newest version of its library.

pub mod commons_pool;
pub mod hikari;
pub mod http_client;
pub mod jetty;
pub mod log4j;
pub mod logback;
pub mod netty;
pub mod okhttp;
pub mod reactive;
pub mod tomcat;
