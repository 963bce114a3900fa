executable('toucher', 'toucher.c')
