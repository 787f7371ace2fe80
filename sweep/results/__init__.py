"""Reading a study: tables, trials and their trained models. Nothing here changes one."""
