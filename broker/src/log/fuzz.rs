//! A log's files, each in turn replaced by the input. The log is then recovered, and read.
