subdir('berth')
subdir('berthd')
