list_store
name=$(choose)
finish "${name:-nothing}"
