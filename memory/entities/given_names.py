"""Common English and Russian given names. Each group is one name, formal spelling first.

A short form may stand in several groups. Latin spellings of the Russian forms are derived.
"""

FEMALE = """
александра alexandra саша сашка сашенька саня шура alex алекс lexi sandy; алена аленка аленушка;
алина алинка; алиса alice; алла аллочка; анастасия anastasia настя настенька настюша ася;
анна anna аня анька анечка анюта аннушка нюра нюша; антонина тоня; арина ариша;
валентина валя валюша; валерия лера лерочка; варвара варя варенька; вера верочка;
вероника veronica ника; виктория victoria вика викуля vicky vicki tori; галина галя галочка;
дарья darya daria даша дашка дашенька; диана diana; евгения eugenia женя женька женечка;
екатерина катерина катя катька катюша катенька; елена лена ленка леночка;
елизавета лиза лизонька; зоя; инна; ирина ира ирочка иришка; карина; кира; кристина;
ксения ксюша; лариса лара; лидия лида; любовь люба; людмила люда люся мила; маргарита рита;
марина маринка; мария maria маша машка машенька маруся; надежда надя наденька;
наталья наталия natalia наташа наташка ната; нина ниночка; оксана; олеся леся;
ольга оля олька оленька олечка; полина полинка; светлана света светка светочка;
софия софья sofia sophia соня сонечка; тамара; татьяна таня танька танечка танюша;
ульяна уля; юлия julia юля юлька юлечка; яна яночка;
abigail abby abbie; amanda mandy; amelia; amy; angela angie; ann annie; anne annie;
barbara barb; caroline; carol; catherine cathy kate katie cat; charlotte lottie charlie; chloe;
christina chris tina; christine chris; claire; cynthia cindy; danielle dani; deborah debbie deb;
dorothy dottie; eleanor ellie; elizabeth элизабет liz lizzie beth betty eliza; emily эмили;
emma эмма; frances fran; gabriella gabby; grace; hannah; helen; isabella bella izzy;
jacqueline jackie; jane джейн; janet; jennifer дженнифер jen jenny jenn; jessica джессика jess;
joan; joanna jo; josephine josie jo; judith judy; julie; karen; katherine kate katie kathy kat;
kathleen kathy; kimberly kim; laura; lauren; linda; lisa; lucy; margaret maggie meg peggy;
maya; mary мэри; megan meg; melanie mel; melissa mel; mia; michelle; nancy; natalie nat;
nicole nikki; olivia liv; pamela pam; patricia pat patty trish; rachel; rebecca becky becca;
rose rosie; samantha sam sammy; sandra sandy; sarah сара; sophie; stephanie steph;
susan sue susie; teresa tess terry; valerie val; virginia ginny; zoe
"""

MALE = """
александр alexander саша сашка сашенька саня шура шурик alex алекс xander;
алексей леша лешка алеша леха; анатолий толя толик; андрей андрюша андрюха; антон антоша;
аркадий аркаша; артем artyom тема; артур; богдан; борис боря; вадим вадик; валентин валя;
валерий валера; василий вася васька; виктор victor витя vic; виталий виталик;
владимир володя вова вовка; владислав влад владик; всеволод сева; вячеслав слава славик;
геннадий гена; георгий гоша жора; глеб; григорий гриша; даниил данил данила даня; денис;
дмитрий дима димка димон митя; евгений eugene женя женька женечка; егор; иван ваня ванька ванечка;
игорь игорек; илья илюша; кирилл; константин костя костик; лев лева; леонид леня;
максим макс max; матвей; михаил миша мишка; никита; николай коля колька; олег; павел паша пашка;
петр pyotr петя петька; роман рома ромка; руслан; семен semyon сема; сергей сережа seryozha серега;
станислав стас; степан степа; тимофей тима; тимур; федор fyodor федя; эдуард эдик; юрий юра;
ярослав ярик слава;
aaron; adam; albert al bert; alfred al alfie; andrew эндрю andy drew; anthony tony; arthur;
benjamin ben benny; bradley brad; brian; charles чарльз charlie chuck; christian chris;
christopher кристофер chris; daniel дэниел dan danny; david дэвид dave davey; dennis; donald don;
douglas doug; edward ed eddie ted; eric; ethan; francis frank; frederick fred freddie;
gabriel gabe; george джордж; gerald gerry; gregory greg; harold harry; henry harry hank; ian;
jack джек; jacob jake; james джеймс jim jimmy jamie; jason; jeffrey jeff; john джон johnny;
jonathan jon jonny; joseph joe joey; joshua josh; kenneth ken kenny; kevin; lawrence larry;
leonard len lenny leo; liam; lucas; luke; mark марк; martin marty; matthew мэтью matt; maxwell max;
michael майкл mike майк mikey mick; nathan nate; nathaniel nate nat; nicholas nick; noah;
oliver ollie; patrick pat paddy; paul; peter питер pete; philip phil; raymond ray;
richard ричард rick rich richie dick; robert роберт bob боб bobby rob robbie; ronald ron ronnie;
ryan; samuel sam sammy; scott; simon; stephen steve; steven steve; theodore theo ted teddy;
thomas томас tom том tommy; timothy tim timmy; vincent vince; walter walt;
william уильям will bill billy; zachary zach zack
"""
