//! Maps rows to cells, sorts them into HFiles and loads those into HBase.
