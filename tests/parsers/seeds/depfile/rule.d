object: a.cpp my\ folder/b.h \
  c$$.h d\#.h
