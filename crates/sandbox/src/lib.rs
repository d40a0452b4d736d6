//! A pod's containers in Linux namespaces, with no daemon or root.
