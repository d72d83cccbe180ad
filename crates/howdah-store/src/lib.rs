//! Local, HDFS and cloud storage behind one interface, with the commit, the lock and undo.
