subdir('berth')
subdir('berthd')
subdir('common')
