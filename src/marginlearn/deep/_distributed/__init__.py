"""Several processes that share each batch, and get the gradients of one."""
