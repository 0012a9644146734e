1 2.0 'tag|user:2 a b:0.5 |item c
-1 | d
